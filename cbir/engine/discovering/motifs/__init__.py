"""What recurs in a collection, found without a query."""
