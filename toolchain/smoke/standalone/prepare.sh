# stack.json changes with every build, and the list of CMake packages seldom does. So build.sh reads only the list.
python3 "$SMOKE/standalone.py" prepare
