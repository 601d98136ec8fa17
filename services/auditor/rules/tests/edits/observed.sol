// Code between two readings: gas-read
contract Meter {
    uint256 n;
    function _work() private { <<<n = n + 1;===unchecked { ++n; }>>> }
    function used() external returns (uint256) { uint256 start = gasleft(); _work(); return start - gasleft(); }
}

// A callee's callee that reads gas in assembly: gas-read
interface IDraw { function draw() external view returns (uint256); }
contract Source { function seed() external view returns (uint256 g) { assembly { g := gas() } } }
contract Drum { Source source; function draw() external view returns (uint256) { return source.seed() % 100; } }
contract Game { function tie(IDraw d) external view returns (bool) { uint256 a = d.draw(); return a == <<<d.draw()===a>>>; } }

// A contract that another one measures: gas-read
contract Job { uint256 n; function work() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Payer {
    function run(address to, bytes calldata data) external returns (uint256 used) {
        used = gasleft();
        (bool ok,) = to.call(data);
        require(ok);
        used -= gasleft();
    }
}

// Other settings: gas-read
<<<// optimizer: off===>>>
contract Meter { function left() external view returns (uint256) { return gasleft(); } }

// Gas that is only passed on, and a function beside the meter: own-storage
contract Meter {
    uint256 n;
    function left() external view returns (uint256) { return gasleft(); }
    function relay(address to) external returns (bool ok) {
        <<<n = n + 1;===unchecked { ++n; }>>>
        (ok,) = to.call{gas: gasleft() - 5000}("");
        assembly { ok := call(gas(), to, 0, 0, 0, 0, 0) }
    }
}

// A hash of init code that a router is given: code-read
contract Pair { uint256 n; function bump() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Maker { function make(bytes32 salt) external { new Pair{salt: salt}(); } }
contract Router {
    function find(address maker, bytes32 salt, bytes32 hash) external pure returns (address) {
        return address(uint160(uint256(keccak256(abi.encodePacked(bytes1(0xff), maker, salt, hash)))));
    }
}

// Another contract in the file, which the hash covers through the metadata: code-read
contract Pair {}
contract Maker {
    bytes32 public constant INIT_CODE_HASH = 0x1111111111111111111111111111111111111111111111111111111111111111;
    uint256 n;
    function make(bytes32 salt) external { new Pair{salt: salt}(); <<<n = n + 1;===unchecked { ++n; }>>> }
}

// A child whose address must have a mark: code-read
contract Hook { uint256 n; function bump() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Maker { function make(bytes32 salt) external { Hook hook = new Hook{salt: salt}(); require(uint160(address(hook)) & 0xff == 0x80); } }

// Init code that is hashed as the program runs: code-read
contract Pair { uint256 n; function bump() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Maker { function hash() external pure returns (bytes32) { return keccak256(type(Pair).creationCode); } }

// A list of allowed code hashes: code-read
contract Vault { address public <<<===immutable>>> owner = msg.sender; }
contract Registry { mapping(bytes32 => bool) known; function isKnown(address a) external view returns (bool) { return known[a.codehash]; } }

// A contract's own size: code-read
contract Sized { uint256 n; function bump() external { <<<n = n + 1;===unchecked { ++n; }>>> } function size() external pure returns (uint256 s) { assembly { s := codesize() } } }

// Tests for whether an account has code, and a child whose address is not derived: own-storage
contract Pair { uint256 n; function bump() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Maker {
    function make(bytes32 salt) external { new Pair{salt: salt}(); }
    function has(address a) external view returns (bool) {
        uint256 size;
        bytes32 hash;
        bytes32 none = 0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470;
        assembly { size := extcodesize(a) hash := extcodehash(a) }
        return size > 0 && hash != none && hash != 0x0 && a.code.length != 0 && a.codehash != keccak256("");
    }
}

// Gas that is sent as ether: gas-read
contract Tipper {
    uint256 n;
    function tip(address to) external returns (bool ok) { <<<n = n + 1;===unchecked { ++n; }>>> (ok,) = to.call{value: gasleft()}(""); }
}

// A hash of code that assembly copies: code-read
contract Job { uint256 n; function work() external { <<<n = n + 1;===unchecked { ++n; }>>> } }
contract Registry {
    function hashOf(address account) external view returns (bytes32 digest) {
        assembly { let p := mload(0x40) extcodecopy(account, p, 0, 900) digest := keccak256(p, 900) }
    }
}

// Code that a library copies and its caller hashes: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
library GetCode {
    function at(address a) internal view returns (bytes memory code) { assembly { let size := extcodesize(a) code := mload(0x40) mstore(0x40, add(code, and(add(size, 0x3f), not(0x1f)))) mstore(code, size) extcodecopy(a, add(code, 0x20), 0, size) } } }
contract R {
    function ok(address a, bytes32 h) external view returns (bool) { return keccak256(GetCode.at(a)) == h; } }

// A size that assembly compares: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract R {
    function ok(address a) external view returns (bool r) { assembly { r := eq(extcodesize(a), 172) } } }

// A salted address that a caller compares: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract L {
    function _mk(bytes32 s) internal returns (address) { return address(new Token{salt: s}()); }
    function launch(bytes32 s, address weth) external returns (bool) { return _mk(s) < weth; } }

// A salted address that a callee compares: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract L {
    function _low(address a, address b) internal pure returns (bool) { return a < b; }
    function launch(bytes32 s, address weth) external returns (bool) { return _low(address(new Token{salt: s}()), weth); } }

// Two readings through one helper: gas-read
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract M {
    function _g() internal view returns (uint256) { return gasleft(); }
    function run(address t, bytes calldata d) external returns (uint256) { uint256 s = _g(); (bool ok,) = t.call(d); require(ok); return s - _g(); } }

// A measured call that a relay passes on: gas-read
contract Store {
    uint256 a;
    function peek(bool deep) external view returns (uint256) { <<<===uint256 b = a;>>> return deep ? <<<a * a===b * b>>> : 0; }
}
contract E {
    function exec(address t, bytes calldata d) external { (bool ok,) = t.call(d); require(ok); } }
contract M {
    function run(E e, address t, bytes calldata d) external returns (uint256) { uint256 s = gasleft(); e.exec(t, d); return s - gasleft(); } }

// A measured call that a fallback answers: gas-read
contract F { uint256 public u;
    function set(uint256 a) external { u = a; } fallback() external { <<<u = u * u + u;===uint256 v = u; u = v * v + v;>>> } }
interface I {
    function go() external; }
contract M {
    function run(I t) external returns (uint256) { uint256 s = gasleft(); t.go(); return s - gasleft(); } }

// A size that assembly keeps in a variable of its own: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract R { function ok(address a) external view returns (bool r) { assembly { let size := extcodesize(a) r := eq(size, 172) } } }

// A size that assembly computes with: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract R { function price(address a) external view returns (uint256 r) { assembly { r := mul(200, extcodesize(a)) } } }

// A size that assembly only tests: none
contract Token { uint256 public <<<===constant >>>fee = 30; }
contract R {
    function has(address a) external view returns (bool r) {
        assembly { let size := extcodesize(a) if iszero(size) { revert(0, 0) } if extcodesize(caller()) { r := gt(size, 0) } }
    }
}

// A salted address whose bits a library examines: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
library Flags { function marked(address a) internal pure returns (bool) { return uint160(a) & 0xff == 0x80; } }
contract L { using Flags for address; function launch(bytes32 s) external { require(address(new Token{salt: s}()).marked()); } }

// The same in assembly: code-read
contract Token { uint256 public <<<===constant >>>fee = 30; }
library Flags { function mark(address a) internal pure returns (uint256 r) { assembly { r := and(a, 0xff) } } }
contract L { function launch(bytes32 s) external { require(Flags.mark(address(new Token{salt: s}())) == 0x80); } }

// A salted address that a library only keeps: none
contract Token { uint256 public <<<===constant >>>fee = 30; }
library Set { function add(bytes32[] storage all, address a) internal { all.push(bytes32(uint256(uint160(a)))); } }
contract L { bytes32[] all; function launch(bytes32 s) external { Set.add(all, address(new Token{salt: s}())); } }
