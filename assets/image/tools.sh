# Installs ripgrep and fd, with which agents search files, unless the image has them.
# Its arguments are the programs that the agent cannot do without.
set -u
has() { command -v "$1" >/dev/null; }

if has rg && has fd; then
    exit 0
elif has apt-get; then
    apt-get update -qq && apt-get install -qqy --no-install-recommends ripgrep fd-find
elif has dnf; then
    dnf install -qy ripgrep fd-find
fi
# Debian gives fd another name.
if ! has fd && has fdfind; then
    ln -s "$(command -v fdfind)" /opt/cordon/bin/fd
fi

for program in "$@"; do
    has "$program" && continue
    echo "The agent needs $program, which could not be installed. Add it to the image to start from."
    exit 1
done
