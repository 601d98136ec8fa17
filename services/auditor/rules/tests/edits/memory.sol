// What a lookup left in the scratch space: memory-layout
contract Scratch {
    mapping(uint256 => uint256) m;
    function f(uint256 a, uint256 b) external view returns (uint256 r) {
        uint256 first = m[a];
        r = first ^ m[b];
        r ^= <<<m[a]===first>>>;
        assembly { r := xor(r, mload(0)) }
    }
}

// A fixed address where the copy of an argument lies: memory-layout
contract Fixed {
    function f(uint256[] <<<memory===calldata>>> xs) external pure returns (uint256 r) {
        r = xs.length;
        assembly { r := add(r, mload(0xa0)) }
    }
}

// An answer that may be too short to cover what an event left: memory-layout
contract Short {
    event Asked(uint256 times);
    uint256 times;
    function f(address to) external returns (uint256 r) {
        emit Asked(<<<times = times + 1===++times>>>);
        assembly { let p := mload(0x40) pop(staticcall(gas(), to, 0, 0, p, 32)) r := mload(p) }
    }
}

// A constructor that writes where immutables are kept: memory-layout
contract Tagged {
    address public <<<===immutable>>> owner;
    bytes32 public tag;
    constructor(uint256 seed) {
        owner = msg.sender;
        bytes32 digest;
        assembly { mstore(0x80, seed) digest := keccak256(0x80, 32) }
        tag = digest;
    }
}

// Assembly that reads what it wrote, and an array's own items: none
contract Tidy {
    function f(uint256 a, bytes memory data) external pure returns (bytes32 r) {
        require(data.length >= 32);
        a = <<<a + 1===1 + a>>>;
        assembly { mstore(0, a) r := keccak256(0, 32) }
        assembly { r := xor(r, mload(add(data, 32))) }
    }
}

// The first word of a string that may be empty: memory-layout
contract Names {
    event Named(bytes32 key, string uri);
    function key(string memory s) internal pure returns (bytes32 r) { assembly { r := mload(add(s, 32)) } }
    function name(string memory symbol, string <<<memory===calldata>>> uri) external { emit Named(key(symbol), uri); }
}

// The same once its length is checked: none
contract Names {
    event Named(bytes32 key, string uri);
    function key(string memory s) internal pure returns (bytes32 r) {
        if (bytes(s).length == 0) return 0;
        assembly { r := mload(add(s, 32)) }
    }
    function name(string memory symbol, string <<<memory===calldata>>> uri) external { emit Named(key(symbol), uri); }
}

// A hash of two words, of which the block wrote one: memory-layout
contract Half {
    mapping(uint256 => uint256) m;
    function f(uint256 a, uint256 b) external view returns (uint256 r) {
        uint256 first = m[a];
        r = first ^ m[b] ^ <<<m[a]===first>>>;
        assembly { mstore(0x20, r) r := keccak256(0, 0x40) }
    }
}

// The same in free memory: memory-layout
contract Half {
    function f(uint256 a) external pure returns (bytes32 r) {
        a = <<<a + 1===1 + a>>>;
        assembly { let p := mload(0x40) mstore(p, a) r := keccak256(p, 0x40) }
    }
}

// Writes that overlap, and cover all that is read: none
contract Whole {
    function f(address to, uint256 a) external pure returns (bytes32 r) {
        a = <<<a + 1===1 + a>>>;
        assembly { mstore(0x0c, a) mstore(0, to) r := keccak256(0x0c, 0x20) }
        assembly { let p := mload(0x40) mstore(p, r) mstore(add(4, p), a) r := keccak256(p, 36) }
    }
}

// A length that assembly made up: memory-layout
contract Slices {
    function skip(bytes calldata d) internal pure returns (bytes calldata r) { assembly { r.offset := add(d.offset, 4) r.length := sub(d.length, 4) } }
    function f(bytes calldata d) external pure returns (uint256 fee) { <<<fee = skip(d).length * 16;===unchecked { fee = skip(d).length * 16; }>>> }
}

// A length that a caller's assembly lowered: memory-layout
contract Shrunk {
    function charge(uint256[] memory a) internal pure returns (uint256 fee) { <<<fee = a.length * 9;===unchecked { fee = a.length * 9; }>>> }
    function f(uint256 n) external pure returns (uint256) { uint256[] memory a = new uint256[](n); assembly { mstore(a, sub(mload(a), 1)) } return charge(a); }
}

// An address that leaves assembly as a number: memory-layout
contract Buffers {
    function fresh() internal pure returns (uint256 p) { bytes memory b = new bytes(32); assembly { p := add(b, 32) } }
    function f() external pure returns (bool) { uint256 a = fresh(); return a == <<<fresh()===a>>>; }
}

// A free pointer that construction moves back: memory-layout
contract Rewound {
    uint256 public <<<===immutable>>> cap;
    bytes32 public digest;
    constructor(uint256 c) { cap = c; assembly { mstore(0x40, 0x80) } digest = keccak256(abi.encode(c)); }
}

// An edit that has nothing to do with the raw addresses in its call: none
contract Apart {
    function twice(uint256 a) internal pure returns (uint256) { return <<<a * 2===a + a>>>; }
    function f(uint256 a) external pure returns (bytes memory b) { b = new bytes(twice(a) + 1); assembly { mstore(b, 1) } }
}

// A transfer that borrows free memory, and a revert that passes on an answer: none
contract Pays {
    function f(address token, uint256 a, bytes memory why) external {
        a = <<<a + 1===1 + a>>>;
        assembly {
            let p := mload(0x40)
            mstore(p, 0xa9059cbb) mstore(add(p, 4), caller()) mstore(add(p, 36), a)
            if iszero(and(eq(returndatasize(), 32), call(gas(), token, 0, p, 68, 0, 32))) { revert(add(32, why), mload(why)) }
        }
    }
}

// A narrower field, which assembly writes through a number: memory-layout
contract Poked {
    struct S { address o; <<<uint256===uint8>>> n; }
    S s;
    function f(uint256 v) external {
        uint256 p;
        assembly { p := mload(64) }
        S memory m = S(msg.sender, 1);
        assembly { mstore(add(p, 32), v) }
        s = m;
    }
}
