# The program that CMake has built finds the runtime by itself.
./program
# CMake has asked these two without naming a target. They must still find the tree's own.
"$TREE/bin/rocm_agent_enumerator"
"$TREE/bin/amdclang++" -x hip -c -### "$SMOKE/fill.hip" 2>jobs || { cat jobs; exit 1; }
