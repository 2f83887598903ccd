version: 1
name: &n "nightly é"
audit: Check
command: python train.py --name 'a b' "c\"d"
env: {A: 1, B: yes, C: *n}
runs: 3
steps: 1e3
as_is: true
data: [../data]
exclude: "*.pt"
timeout: 1d2h
gpus: 0
level: light
save_baseline: good.yaml
