"""Who wrote what: on Linux, the kernel reports each write of a command before it happens."""
