// Fields that another compilation may give by position: shared-file
// shared
struct Terms { <<<uint8 fee; uint256 cap; uint8 days_;===uint8 fee; uint8 days_; uint256 cap;>>> }

// The same in a file of one compilation: none
struct Terms { <<<uint8 fee; uint256 cap; uint8 days_;===uint8 fee; uint8 days_; uint256 cap;>>> }

// A check that an older compiler does not make itself: shared-file
// shared
pragma solidity >=0.7.0;
contract Sums { function add(uint256 a, uint256 b) external pure returns (uint256 c) { c = a + b; <<<require(c >= a);===>>> } }
