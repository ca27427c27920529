"""Where graphs run: the device, its sessions and its memory."""
