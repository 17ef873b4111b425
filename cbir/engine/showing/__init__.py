"""What a page or a report needs in order to show an index."""
