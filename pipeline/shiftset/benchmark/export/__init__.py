"""The benchmark in other tools' formats."""
