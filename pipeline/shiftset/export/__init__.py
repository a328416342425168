"""Write a benchmark in other tools' formats."""
