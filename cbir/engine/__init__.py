"""Building, updating and searching: the only code that joins the stages to the store."""
