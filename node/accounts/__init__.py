"""Who may use the dashboard and the API, and how they prove it."""
