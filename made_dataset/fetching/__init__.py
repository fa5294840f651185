"""Downloads from FDA: openFDA's bulk parts or the result of an API search, and the terminology."""
