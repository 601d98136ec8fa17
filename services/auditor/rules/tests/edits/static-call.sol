// A write after a loop that may not run, in a function with a result: static-call
contract Meter {
    uint256 due; uint256 done;
    function catchUp() external returns (uint256) {
        <<<while (done < due) done += 1;===uint256 d = done; while (d < due) d += 1; done = d;>>>
        return done;
    }
}

// A write that leaves its branch, in a library under a function that the project probes: static-call
library Clock {
    struct State { uint256 at; }
    function tick(State storage s) internal { <<<if (s.at < block.number)===>>> s.at = block.number; }
}
contract Meter { Clock.State state; function poke() external { Clock.tick(state); } }
contract Lens { function fresh(address m) external view returns (bool ok) { (ok,) = m.staticcall(abi.encodeCall(Meter.poke, ())); } }

// An early return that goes: static-call
contract Meter {
    uint256 total;
    function add(uint256 n) external returns (bool) { <<<if (n == 0) return true;===>>> total += n; return true; }
}

// A write that goes from a function whose failure the project asks about: static-call
contract Meter { uint256 total; function add(uint256 n) external { <<<===if (n > 0)>>> total += n; } }
contract Lens { function writes(address m) external view returns (bool ok) { (ok,) = m.staticcall(abi.encodeCall(Meter.add, (0))); } }

// A write only where the value changed: none
contract Meter {
    uint256 due; uint256 done;
    function catchUp() external returns (uint256) {
        <<<while (done < due) done += 1;===uint256 d = done; while (d < due) d += 1; if (d != done) done = d;>>>
        return done;
    }
}

// A function that always logs: none
contract Meter {
    uint256 due; uint256 done;
    event Ran();
    modifier logged() { _; emit Ran(); }
    function catchUp() external logged returns (uint256) {
        <<<while (done < due) done += 1;===uint256 d = done; while (d < due) d += 1; done = d;>>>
        return done;
    }
}

// A callee that ends the call before the function's own write: static-call
contract Stopper {
    uint256 total;
    uint256 last;
    function stop() private pure { assembly { mstore(0, 1) return(0, 32) } }
    function f(uint256 a) external returns (uint256) {
        <<<if (a > 0) total += a;===total += a;>>>
        if (a == 0) stop();
        last = a;
        return 2;
    }
}

// A `delete` that writes nothing: static-call
contract Sums {
    struct Seen { mapping(uint256 => bool) m; }
    Seen seen;
    uint256 total;
    function f(uint256 n) external returns (uint256) {
        delete seen;
        <<<for (uint256 i; i < n; ++i) total += i;===uint256 t = total; for (uint256 i; i < n; ++i) t += i; total = t;>>>
        return n;
    }
}

// A write that failed before a check did: static-call
contract Probed {
    uint256 x;
    function f(uint256 a) external { <<<x = 7;===>>> require(a != 8, "no"); x = a; }
    function why(uint256 a) external view returns (bytes memory r) { (, r) = address(this).staticcall(abi.encodeCall(this.f, (a))); }
}
