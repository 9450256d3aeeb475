#!/bin/sh
# The 3D scenes need OpenGL without a display. Install it where that needs no password, or say how.
packages="libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
renders() {
    "$1" -c "import crlkit, tempfile; crlkit.generate('spring', samples=1, out=tempfile.mkdtemp())" >/dev/null 2>&1
}

renders "$1" && exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq && apt-get install -y -qq $packages >/dev/null
    renders "$1" && exit 0
fi
echo "The 3D scenes cannot render yet. On Debian or Ubuntu, run: sudo apt-get install $packages"
