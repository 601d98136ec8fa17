// A store that lands on a local of the same name: shadowing
contract Counts {
    uint256 nonce;
    function f(uint256 k) external returns (uint256) { uint256 nonce = (nonce += k); <<<===nonce = nonce;>>> return nonce; }
}

// A counter that a local hides: shadowing
contract Loops {
    function f(uint256 n) external pure returns (uint256 a) { for (uint256 i; i < n; ++i) { uint256 i = i | 8; a ^= i; <<<===a ^= i;>>> } }
}

// One name in two loops, and a parameter that is named as a function: none
contract Loops {
    function owner() public pure returns (uint256) { return 1; }
    function f(uint256 owner) external pure returns (uint256 a) {
        for (uint256 i; i < owner; ++i) a ^= i;
        for (uint256 i; i < owner; ++i) a ^= <<<i | 1===1 | i>>>;
    }
}

// A constant's name, written where a local has it: shadowing
contract Locked {
    uint256 constant ON = 1;
    uint256 lock;
    function f(uint256 ON) external view returns (bool, uint256) { return (<<<lock == 0===lock != ON>>>, ON); }
}

// The name of a base's private variable: none
contract Guard { uint256 private status; }
contract Shop is Guard { bool open; function f(bool status) external { <<<open = status;===open = !!status;>>> } }
