"""Turn each photo into everything that later stages need from its pixels."""
