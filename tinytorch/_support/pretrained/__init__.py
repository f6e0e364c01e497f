"""Published models: the hub, vocabularies, chat templates and generation settings."""
