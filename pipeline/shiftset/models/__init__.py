"""The types of model behind one contract, their training and their storage."""
