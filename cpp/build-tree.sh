# Builds the installable tree in the folder that is named, for build-tree.cmake.
build_dist "$1"
make_subproject "$1"
