// Operands, one of which changes the other: code-generator
<<<===// via-ir>>>
contract Tickets {
    uint256 n;
    function next() private returns (uint256) { return ++n; }
    function f() external returns (uint256) { return n * 1000 + next(); }
}

// Indexed arguments of an event: code-generator
<<<===// via-ir>>>
contract Pairs {
    event Paired(uint256 indexed a, uint256 indexed b);
    uint256 n;
    function f() external { emit Paired(n++, n++); }
}

// An initial value that a base's constructor changes: code-generator
<<<===// via-ir>>>
contract Base { uint256 rate; constructor() { rate = 5; } }
contract Derived is Base { uint256 public start = rate; }

// A body that runs twice: code-generator
<<<===// via-ir>>>
contract Twice {
    modifier twice() { _; _; }
    function f(uint256 a) external pure twice returns (uint256 r) { r = a++; }
}

// Effects that no order changes: none
<<<===// via-ir>>>
contract Owned { address owner; constructor() { owner = msg.sender; } }
contract Plain is Owned {
    event Paid(address indexed to, uint256 amount);
    uint256 rate = 5;
    uint256 n;
    function f(uint256 a) external { require(msg.sender == owner); emit Paid(owner, a * rate + n++); }
}

// An optimizer that drops a write to memory: code-generator
<<<// optimizer: off===>>>
pragma solidity 0.8.13;
contract Dropped {
    function f(uint256 a) external pure returns (uint256 r) {
        assembly { mstore(0, 42) }
        assembly { mstore(32, a) r := keccak256(32, 32) }
    }
}

// An immutable that assembly sees without its sign: code-generator
pragma solidity 0.7.6;
contract Ticks {
    int24 <<<===immutable>>> spacing;
    constructor(int24 s) { spacing = s; }
    function index(int256 tick) external view returns (int256 r) { int24 s = spacing; assembly { r := sdiv(tick, s) } }
}

// Padding from calldata that a later push reveals: code-generator
pragma solidity 0.7.6;
contract Notes {
    bytes public data;
    function set(bytes <<<memory===calldata>>> to) external { data = to; }
    function grow() external { data.push(); }
}
