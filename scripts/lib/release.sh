# The release whose programs must keep working.

RELEASED_COMMIT=694f792

# unpack_release FOLDER: fails in a clone or an archive without that history.
unpack_release() {
    git -C "$ROOT" cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null || return
    mkdir -p "$1"
    git -C "$ROOT" archive "$RELEASED_COMMIT" | tar -x -C "$1" || die "cannot unpack $RELEASED_COMMIT"
}
