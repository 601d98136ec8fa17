// A read that moves in front of the condition that skipped it: gas-budget
contract Till {
    address immutable mint = msg.sender;
    uint256 rate = 2;
    event Got(uint256 units);
    receive() external payable { _note(); }
    function _note() private {
        <<<===uint256 r = rate;>>>
        if (msg.sender != mint && <<<rate===r>>> > 0) emit Got(msg.value / <<<rate===r>>>);
    }
}

// The same in a modifier of an inherited fallback: gas-budget
abstract contract Base {
    uint256 cap;
    modifier capped() { <<<===uint256 c = cap;>>> if (msg.value > 1 ether) require(<<<cap > 0 && cap===c > 0 && c>>> < msg.value); _; }
    fallback() external payable capped {}
}
contract Box is Base {}

// The same behind a function pointer: gas-budget
contract Hooked {
    function() internal immutable hook = _hook;
    uint256 n;
    event N(uint256 a, uint256 b);
    function _hook() private { <<<===uint256 m = n;>>> if (msg.value > 0) emit N(<<<n, n===m, m>>>); }
    receive() external payable { hook(); }
}

// A callee of a gas option, through an interface and a second call: gas-budget
interface IPing { function ping(bool deep) external; }
contract Caller { function go(IPing to) external { to.ping{gas: 9000}(false); } }
contract Relay { Store immutable store = new Store(); function ping(bool deep) external view { store.peek(deep); } }
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}

// A callee of a low-level call from a library's assembly: gas-budget
library Probe {
    function ask(address to, bytes memory data) internal view returns (bool ok) {
        assembly { ok := staticcall(5000, to, add(data, 32), mload(data), 0, 0) }
    }
}
contract Caller { function go(address to) external view returns (bool) { return Probe.ask(to, abi.encodeWithSignature("peek(bool)", false)); } }
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}

// A callee of the old gas syntax: gas-budget
pragma solidity 0.5.17;
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract Caller { function go(Store to) external view { to.peek.gas(5000)(false); } }

// ERC-165: gas-budget
contract Faces {
    bytes4 extra;
    function supportsInterface(bytes4 id) external view returns (bool) {
        <<<===bytes4 e = extra;>>>
        return id == 0x01ffc9a7 || (<<<extra != 0 && id == extra===e != 0 && id == e>>>);
    }
}

// Packing that parts two variables which `receive` reads: gas-budget
contract Gate {
    <<<bool open; address who; uint256 total; uint96 spare;===address who; uint96 spare; uint256 total; bool open;>>>
    constructor() { (open, who) = (true, msg.sender); }
    receive() external payable { require(open && msg.sender == who); }
}

// A copy that warmed what `receive` reads when the ether comes back: gas-budget
interface IWrapped { function withdraw(uint256) external; }
contract Till {
    struct Terms { uint256 least; uint256 most; IWrapped wrapped; }
    Terms terms = Terms(1, 9 ether, IWrapped(msg.sender));
    function unwrap(uint256 n) external { Terms <<<memory===storage>>> t = terms; t.wrapped.withdraw(n); }
    receive() external payable { require(msg.value >= terms.least && msg.value <= terms.most); }
}

// Fewer optimizer runs: gas-budget
<<<// runs: 10000===// runs: 200>>>
contract Till { event Got(uint256 value); receive() external payable { emit Got(msg.value); } }

// Savings on every path of `receive`, and any edit beside it: none
contract Till {
    address <<<===immutable>>> owner = msg.sender;
    uint256 rate = 2;
    event Got(uint256 a, uint256 b);
    receive() external payable {
        require(msg.sender != owner && msg.value > 1);
        <<<require(msg.value > 0);===uint256 r = rate;>>>
        emit Got(<<<rate, rate===r, r>>>);
    }
    function quote(bool on) external view returns (uint256) { <<<===uint256 r = rate;>>> return on ? <<<rate * rate===r * r>>> : 0; }
}

// A relay whose sender picks both the call and its gas: none
contract Relay { function go(address to, uint256 limit, bytes calldata data) external returns (bool ok) { (ok,) = to.call{gas: limit}(data); } }
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}

// A stored limit that passes through a local: gas-budget
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract Relay {
    uint256 cap = 2700;
    function go(address to, bytes calldata data) external returns (bool ok) { uint256 limit = cap; (ok,) = to.call{gas: limit}(data); }
}

// A limit in a stored job: gas-budget
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract K { struct Job { address to; uint256 limit; bytes data; } mapping(uint256 => Job) jobs;
    function add(uint256 i, address to, bytes calldata d) external { jobs[i] = Job(to, 3000, d); }
    function run(uint256 i) external returns (bool ok) { Job storage j = jobs[i]; (ok,) = j.to.call{gas: j.limit}(j.data); } }

// A limit that a relay passes on: gas-budget
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract E {
    function exec(address t, bytes calldata d) external { (bool ok,) = t.call(d); require(ok); } }
contract M {
    function run(E e, address t, bytes calldata d) external { e.exec{gas: 9000}(t, d); } }

// A limit in an override that only the base names: gas-budget
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
abstract contract B {
    function run(address t, bytes memory d) external returns (bool) { return _run(t, d); }
    function _run(address t, bytes memory d) internal virtual returns (bool); }
contract W is B {
    function _run(address t, bytes memory d) internal override returns (bool ok) { (ok,) = t.call{gas: 3000}(d); } }

// A limit in a variable of assembly: gas-budget
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract K {
    function run(address t, bytes memory d) external returns (bool ok) { assembly { let g := 3000 ok := call(g, t, 0, add(d, 32), mload(d), 0, 0) } } }

// A bridge's callback: gas-budget
contract Inbox {
    uint256 a;
    function lzCompose(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}

// What follows a call that leaves only a reserve: gas-budget
contract Payer {
    uint256 a;
    function pay(address to, bool deep) external returns (uint256) {
        (bool ok,) = to.call{gas: gasleft() - 1000}("");
        <<<===uint256 b = a;>>> return ok && deep ? <<<a * a===b * b>>> : 0;
    }
}

// A callback of a protocol that is not well known: gas-budget
contract Game {
    uint256 n;
    event N(uint256 a, uint256 b);
    function diceCallback(bool won) external { <<<===uint256 m = n;>>> if (won) emit N(<<<n, n===m, m>>>); }
}

// A function that answers with a selector: gas-budget
contract Game {
    uint256 n;
    event N(uint256 a, uint256 b);
    function settled(bool won) external returns (bytes4) { <<<===uint256 m = n;>>> if (won) emit N(<<<n, n===m, m>>>); return msg.sig; }
}
