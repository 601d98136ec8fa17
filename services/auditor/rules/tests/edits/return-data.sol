// A helper that calls out, before assembly reads the answer: return-data
interface IFeed { function price() external view returns (uint256); function stamp() external view returns (uint256); }
contract Reader {
    function price(IFeed feed) internal view returns (uint256) { return feed.price(); }
    function f(IFeed feed) external view returns (uint256 out) {
        uint256 a = price(feed);
        out = a ^ feed.stamp();
        out ^= <<<price(feed)===a>>>;
        assembly { out := add(out, returndatasize()) }
    }
}

// A precompile that a constant calls at each use: return-data
contract Tagged {
    bytes32 <<<===constant>>> tag = sha256("order");
    event Done(bytes32 tag);
    function f(address to) external {
        (bool ok,) = to.call("");
        emit Done(tag);
        if (!ok) assembly { returndatacopy(0, 0, returndatasize()) revert(0, returndatasize()) }
    }
}
