"""The kinds of model, each one unit behind the contract in contract.py."""
