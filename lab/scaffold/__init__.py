"""Files to start from: templates, a drafted claim, and the guide for agents."""
