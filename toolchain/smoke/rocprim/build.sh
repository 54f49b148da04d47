# A kernel that uses the headers compiles for every target.
set --
for target in $TARGETS; do set -- "$@" "--offload-arch=$target"; done
"$TREE/bin/hipcc" -std=c++17 "$@" "$SMOKE/reduce.hip" -o reduce
