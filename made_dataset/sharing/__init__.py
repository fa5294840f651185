"""Takes a dataset elsewhere: to the Hub, into the layout of the paper's authors, or to another folder."""
