#!/bin/sh
# pip install into the image's environment. The `env` build secret can name mirrors and proxies.
set -ea
if [ -f /run/secrets/env ]; then . /run/secrets/env; fi
[ -d /opt/regard ] || python3 -m venv /opt/regard
/opt/regard/bin/pip install --quiet "$@"
