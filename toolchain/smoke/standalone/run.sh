# Programs start, headers compile, and what the CMake targets link loads, with the tree alone.
python3 "$SMOKE/standalone.py"
[ ! -e packages ] || ./program
