// Mutual recursion through `this`: recursion
contract Parity {
    uint256 calls = 1;
    function even(uint256 n) <<<external===public>>> view returns (bool) { return n == 0 || odd(n - 1); }
    function odd(uint256 n) public view returns (bool) { return n != 0 && <<<this.===>>>even(n - 1); }
}

// A new local in a recursive function: recursion
contract Tree {
    mapping(uint256 => uint256) up;
    function depth(uint256 id) public view returns (uint256) {
        <<<===uint256 parent = up[id];>>>
        return <<<up[id]===parent>>> == 0 ? 0 : 1 + depth(<<<up[id]===parent>>>);
    }
}

// A new local in its modifier: recursion
contract Tree {
    uint256 most;
    modifier small(uint256 n) { <<<===uint256 m = most;>>> require(<<<most > 0 && n < most===m > 0 && n < m>>>); _; }
    function sum(uint256 n) public view small(n) returns (uint256) { return n == 0 ? 0 : n + sum(n - 1); }
}

// A callee that allocates, in a helper that a loop calls: memory-growth
contract Art {
    uint256 count = 900;
    function ink(uint256 id) <<<external===public>>> pure returns (bytes32) { return keccak256(new bytes(2048 + id)); }
    function _one(uint256 id) private view returns (bytes32) { return <<<this.===>>>ink(id); }
    function all() external view returns (bytes32 mix) { for (uint256 i; i < count; ++i) mix ^= _one(i); }
}

// A callee that builds its result piece by piece: memory-growth
contract Art {
    uint256 count = 900;
    function row(uint256 n) <<<external===public>>> pure returns (bytes memory r) { for (uint256 i; i < n; ++i) r = abi.encodePacked(r, i); }
    function all() external view returns (uint256 size) { for (uint256 i; i < count; ++i) size ^= <<<this.===>>>row(9).length; }
}

// A library function that becomes internal and allocates: memory-growth
library Ink { function of_(uint256 id) <<<public===internal>>> pure returns (bytes32) { return keccak256(new bytes(2048 + id)); } }
contract Art { function all(uint256 n) external pure returns (bytes32 mix) { for (uint256 i; i < n; ++i) mix ^= Ink.of_(i); } }

// A call that recurses for ever on a cycle: termination
contract Forest {
    mapping(uint256 => uint256) up;
    function _root(uint256 id) private view returns (uint256) { return up[id] == 0 ? id : _root(up[id]); }
    function graft(uint256 a, uint256 b) external { up[a] = b; <<<_root(a);===>>> }
}

// A way out of a loop whose counter wraps: termination
pragma solidity 0.7.6;
contract List {
    uint256[] items;
    function has(uint256 x) external view returns (bool found) {
        for (uint8 i; i < items.length; ++i) { if (items[i] == x) { found = true; <<<===break;>>> } }
    }
}

// A second walk of the same list, and a call that counts: none
contract Forest {
    mapping(uint256 => uint256) up;
    function _root(uint256 id) private view returns (uint256) { while (up[id] != 0) id = up[id]; return id; }
    function _sum(uint256 n) private view returns (uint256 s) { for (uint256 i; i < n; ++i) s ^= up[i]; }
    function twice(uint256 a) external view returns (uint256) { <<<_sum(a); return _root(a) + _root(a);===uint256 r = _root(a); return r + r;>>> }
}

// A callee in a loop that allocates nothing: own-storage
contract Art {
    uint256 count = 900;
    function ink(uint256 id) <<<external===public>>> pure returns (uint256) { return id * 3; }
    function all() external view returns (uint256 mix) { for (uint256 i; i < count; ++i) mix ^= <<<this.===>>>ink(i); }
}

// A constant that encodes its value in each round: memory-growth
contract Mixes {
    bytes32 <<<===constant>>> salt = keccak256(abi.encode("a", "b"));
    function f(uint256 n) external view returns (bytes32 x) { for (uint256 i; i < n; ++i) x = (x >> 1) ^ salt; }
}

// A library's recursion that joins its caller's: recursion
library L { function down(uint256 n) <<<public===internal>>> pure returns (uint256) { return n == 0 ? 0 : 1 + down(n - 1); } }
contract Deep { function r(uint256 n, uint256 m) public pure returns (uint256) { return n == 0 ? L.down(m) : 1 + r(n - 1, m); } }
