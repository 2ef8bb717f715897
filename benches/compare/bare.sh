# The baseline: from a fetch to an open pull request, with nothing checked and nothing recorded.
# Usage, in a bare clone: bare.sh BRANCH IMAGE API_URL TOKEN
set -eu
git fetch -q origin +trunk:refs/remotes/origin/trunk
git worktree add -q --no-track -b "$1" "../$1" origin/trunk
cd "../$1"
docker run --rm --network none --user "$(id -u)" -v "$PWD:/workspace" -w /workspace --entrypoint sh "$2" \
    -c "echo $1 >>README.md"
git add -A
git commit -q -m 'Fix it'
git push -q origin "$1"
curl -fsS --noproxy '*' -o /dev/null "$3/repos/acme/app/pulls" -H "Authorization: Bearer $4" \
    -H 'X-GitHub-Api-Version: 2022-11-28' -d "{\"head\":\"$1\",\"base\":\"trunk\",\"title\":\"Fix it\"}"
