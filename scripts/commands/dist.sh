# dist [FOLDER]        write the headers, libraries and CMake and pkg-config files to dist/, and an archive of them
#
# FOLDER may hold other software, so the archive is packed from a tree of its own, and stays in dist/.
folder=${1:-dist}
build_dist "$SCRATCH/tree"
for part in include lib share; do
    mkdir -p "$folder/$part"
    cp -r --remove-destination "$SCRATCH/tree/$part"/* "$folder/$part/"
done
echo "wrote $folder; use it with PKG_CONFIG_PATH=$(realpath "$folder")/lib/pkgconfig"
archive=$(pack_dist "$SCRATCH/tree" dist)
echo "wrote $archive, for CUDA $(cuda_release) and later releases of that major version"
