//! What each operation gives for constants.

use alloy_primitives::{U256, keccak256};

use super::{Op, magnitude, mask};

pub fn fold(op: Op, operands: &[U256]) -> U256 {
    let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or_default());
    let signed = |value: U256, negative| if negative { value.wrapping_neg() } else { value };
    let count = a.saturating_to::<usize>().min(256);
    match op {
        Op::Mul => a.wrapping_mul(b),
        Op::Fits => U256::from(a.checked_mul(b).is_some()),
        Op::Div => a.checked_div(b).unwrap_or_default(),
        Op::Mod => a.checked_rem(b).unwrap_or_default(),
        Op::Sdiv => signed(fold(Op::Div, &[a, b].map(magnitude)), a.bit(255) != b.bit(255)),
        Op::Smod => signed(fold(Op::Mod, &[a, b].map(magnitude)), a.bit(255)),
        Op::AddMod => a.add_mod(b, c),
        Op::MulMod => a.mul_mod(b, c),
        Op::Exp => a.wrapping_pow(b),
        Op::SignExtend if count >= 31 => b,
        Op::SignExtend if b.bit(8 * count + 7) => b | !mask(8 * count + 8),
        Op::SignExtend => b & mask(8 * count + 8),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Byte if count < 32 => U256::from(b.byte(31 - count)),
        Op::Byte => U256::ZERO,
        Op::Shl => b << count,
        Op::Shr => b >> count,
        Op::Sar => b.arithmetic_shr(count.min(255)),
        Op::Lt => U256::from(a < b),
        Op::Slt => U256::from(if a.bit(255) == b.bit(255) { a < b } else { a.bit(255) }),
        Op::Eq => U256::from(a == b),
        Op::Ite => operands[1 + usize::from(a.is_zero())],
        Op::Keccak(length) => {
            let bytes = operands.iter().flat_map(U256::to_be_bytes::<32>);
            keccak256(Vec::from_iter(bytes.take(length))).into()
        }
    }
}
