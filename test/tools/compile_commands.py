"""compile_commands.py SOURCE... -- COMMAND...: prints the database that clangd reads."""

import json
import os
import sys

split = sys.argv.index("--")
entries = [
    {"directory": os.getcwd(), "file": source, "arguments": [*sys.argv[split + 1 :], "-c", source]}
    for source in sys.argv[1:split]
]
print(json.dumps(entries, indent=1))
