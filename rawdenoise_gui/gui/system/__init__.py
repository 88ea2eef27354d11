"""Access to the operating system: external editors, the bundle's environment, installed versions."""
