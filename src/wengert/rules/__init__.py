"""Users' own rules: attaching them, tracing them, and checking them against differences."""
