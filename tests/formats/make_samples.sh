#!/usr/bin/env bash
# Makes a sample of each stored format in a new folder: make_samples.sh tests/formats/vN
# With a second argument, "nodes", it makes only that of a run across nodes.
# It works in a sandbox, so that the samples name no real user, host or path. Their keys and their
# token guard nothing.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd -P)
if [[ ${1:-} != --inside ]]; then
  mkdir "$1"
  packages=$(mktemp -d)
  trap 'rm -r "$packages"' EXIT
  "$root/dev" tarball "$packages"
  tar -xf "$packages"/*.tar.gz -C "$packages" --strip-components=1
  bwrap --unshare-all --uid 1000 --gid 1000 --hostname sample --clearenv --dev /dev --proc /proc \
    --tmpfs /tmp --ro-bind /usr /usr --ro-bind /lib /lib --ro-bind /lib64 /lib64 --ro-bind /bin /bin \
    --ro-bind /sys /sys --ro-bind "$packages" /opt/twinrun --ro-bind "$root" /src --bind "$1" /out \
    --ro-bind "$("$root/.dev/bin/python" -c 'import sys; print(sys.base_prefix)')" /opt/python \
    --setenv PATH /opt/twinrun/bin:/opt/python/bin:/usr/bin --setenv HOME /tmp --setenv USER user \
    bash /src/tests/formats/make_samples.sh --inside "${2:-}"
  exit
fi

export TWINRUN_HOME=/tmp/home
mkdir /tmp/project
cd /tmp/project
cp /src/tests/formats/train.py .
(
  export TWINRUN_HOME=/tmp/service TWINRUN_SERVER=unix:/tmp/twinrun.sock
  twinrun serve --listen "$TWINRUN_SERVER" >/dev/null &
  until [[ -s $TWINRUN_HOME/service/address ]]; do sleep 0.1; done
  twinrun worker &
  twinrun worker &
  twinrun check --as-is --nodes 2 -- python train.py noisy || [[ $? == 1 ]]
  twinrun export -o /out/nodes.zip
  twinrun key show >/out/nodes.pub
  jobs -p | xargs kill -INT
)
[[ $2 != nodes ]] || exit 0
twinrun check -- python train.py noisy || [[ $? == 1 ]]
twinrun check --save-baseline /out/baseline.yaml -- python train.py
twinrun check --baseline /out/baseline.yaml -- python train.py
twinrun resume --kill-after 5 -- python train.py || [[ $? == 1 ]]
twinrun seeds --seeds 2 --variant wide=wide -- python train.py
twinrun diagnose -- python train.py
twinrun check --level light --steps 4 -- python train.py
twinrun check -- python train.py crash || [[ $? == 2 ]]
twinrun check -- python train.py evaluate
twinrun check --fix fix.patch -- python train.py noisy long || [[ $? == 1 ]]
twinrun record -- python train.py long
twinrun recheck
rm last.pt
twinrun diff 'python train.py evaluate' 'python train.py evaluate wide' || [[ $? == 1 ]]
tar -czf /out/records.tar.gz --numeric-owner -C /tmp/home records
twinrun token create reader --role viewer >/tmp/viewer.token
twinrun key create /tmp/my.key
for job in {1..12}; do
  twinrun export "$job" -o "/out/export-$job.zip"
  twinrun show "$job" --format json
done | gzip >/out/reports.json.gz
twinrun sign /out/export-2.zip --key /tmp/my.key --name 'A sample' --meaning reviewed
twinrun key show >/out/service.pub
twinrun backup /tmp/backup
mv /tmp/viewer.token /tmp/backup
tar -czf /out/home.tar.gz --numeric-owner -C /tmp/backup .
twinrun init -o /out/twinrun.yaml
export PYTHONPATH=/src/client/python
python train.py checkpoint
cp checkpoints/*.pt /out
for framework in accelerate keras lightning transformers; do
  python /src/tests/formats/in_framework.py "$framework" "$framework" | tail -n 1 >batches.json
  tar -czf "/out/$framework.tar.gz" --numeric-owner "$framework" batches.json
done
KERAS_BACKEND=jax /src/.dev/bin/python-jax /src/tests/formats/in_arrays.py /out >/out/arrays.txt
