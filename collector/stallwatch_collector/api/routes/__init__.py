"""One module per topic, each with a `router`. The app includes them all."""
