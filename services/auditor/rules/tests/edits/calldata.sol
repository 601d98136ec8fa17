// Narrow items that only some calls read: calldata-validation
contract Roll { function first(address[] <<<memory===calldata>>> who) external pure returns (address) { return who[0]; } }

// A loop that may leave early: calldata-validation
contract Roll {
    function has(uint16[] <<<memory===calldata>>> xs) external pure returns (bool) {
        for (uint256 i; i < xs.length; ++i) if (xs[i] == 7) return true;
        return false;
    }
}

// A field that nothing reads: calldata-validation
contract Desk {
    struct Order { uint256 amount; bool rush; }
    function size(Order <<<memory===calldata>>> order) external pure returns (uint256) { return order.amount; }
}

// An enum that nothing reads: calldata-validation
contract Desk {
    enum Side { Buy, Sell }
    function count(Side[] <<<memory===calldata>>> sides) external pure returns (uint256) { return sides.length; }
}

// Nested offsets: calldata-validation
contract Desk { function total(bytes[] <<<memory===calldata>>> parts) external pure returns (uint256 n) { for (uint256 i; i < parts.length; ++i) n += parts[i].length; } }

// A search that stops before the last item: calldata-validation
contract Roll {
    function has(address[] calldata xs) external view returns (bool found) {
        for (uint256 i; i < xs.length; ++i) { if (xs[i] == msg.sender) { found = true; <<<===break;>>> } }
    }
}

// A field that is read although the loop does not run: calldata-validation
contract Desk {
    struct Order { uint8 step; }
    function walk(Order calldata order, uint256 n) external pure returns (uint256 at) {
        <<<===uint8 step = order.step;>>>
        for (uint256 i; i < n; ++i) at += <<<order.step===step>>>;
    }
}

// A call to `this` that encoded every item: calldata-validation
contract Roll {
    uint256 least = 1;
    function enough(address[] calldata xs) public view returns (bool) { return xs.length >= least; }
    function check(address[] calldata xs) external view { require(<<<this.===>>>enough(xs)); }
}

// Every item is read, or has no bits to spare: none
contract Desk {
    struct Line { address to; uint96 amount; }
    event Listed(address[] who);
    mapping(address => uint256) owed;
    function pay(address[] <<<memory===calldata>>> to, uint256[] <<<memory===calldata>>> amounts, string <<<memory===calldata>>>) external {
        require(to.length == amounts.length);
        for (uint256 i; i < amounts.length; ++i) owed[to[i]] += amounts[i];
    }
    function list(address[] <<<memory===calldata>>> who) external { emit Listed(who); }
    function book(Line[] <<<memory===calldata>>> lines) external { _book(lines); }
    function _book(Line[] <<<memory===calldata>>> lines) private {
        uint256 n = lines.length;
        for (uint256 i = 0; i < n; i++) { Line <<<memory===calldata>>> line = lines[i]; owed[line.to] += line.amount; }
    }
}

// A dropped read of a whole word behind an offset: calldata-validation
contract Sized {
    struct Packet { uint256 n; bytes data; }
    function f(Packet calldata p) external pure returns (uint256) { <<<uint256 size = p.data.length;===>>> return p.n; }
}

// A callee that may end the call before the items are read: calldata-validation
contract Tally {
    uint256 t;
    function _quit(bool now_) internal pure { if (now_) { assembly { return(0, 0) } } }
    function add(uint8[] <<<memory===calldata>>> a, bool skip) external {
        _quit(skip);
        for (uint256 i; i < a.length; ++i) t += a[i];
    }
}

// The second coder, asked for with other spacing: calldata-validation
pragma solidity 0.7.6;
pragma abicoder  v2;
contract Picks { function f(address[] <<<memory===calldata>>> a) external pure returns (address) { return a[0]; } }
