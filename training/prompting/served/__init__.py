"""A model behind an OpenAI-compatible server: requests, responses, and the habits of real servers."""
