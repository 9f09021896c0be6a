"""AgentDevel: improve an agent from its failures."""
