"""Model specs, provider adapters, API protocols, and the factory that builds a LangChain chat model for a spec."""
