// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

/// A raffle that wastes gas in ordinary ways.
contract Raffle {
    address public host;
    uint256 public ticketPrice = 0.01 ether;
    address[] public players;
    mapping(address => uint256) public refunds;

    event Entered(address indexed player, uint256 tickets);

    constructor() {
        host = msg.sender;
    }

    function enter(address[] memory entrants) external payable {
        require(msg.value >= entrants.length * ticketPrice, "too little");
        for (uint256 i = 0; i < entrants.length; i++) {
            players.push(entrants[i]);
        }
        emit Entered(msg.sender, entrants.length);
    }

    function cancel() external {
        require(msg.sender == host, "not the host");
        for (uint256 i = 0; i < players.length; i++) {
            refunds[players[i]] += ticketPrice;
        }
        delete players;
    }

    function withdraw(uint256 amount) external {
        require(refunds[msg.sender] >= amount, "too much");
        refunds[msg.sender] -= amount;
        payable(msg.sender).transfer(amount);
    }
}
