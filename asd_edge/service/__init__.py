"""The camera service: a run's wiring, its live page and HTTP API, and MQTT."""
