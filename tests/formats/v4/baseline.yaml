# A baseline from `twinrun check --save-baseline`. Commit it, and change it only that way.
version: 1
conditions:
  level: LEVEL_FULL
stacks:
  - command: "python train.py"
    fingerprint:
      stack_id: "2daa6f0c9886651f"
      machine:
        id: "299d10d6e89bcc96"
        cpu_model: "AMD EPYC (family 26, model 2)"
        instruction_set: "avx512"
        cores: 2
      software:
        python: "3.11.17"
        torch: "2.13.0"
        torch_commit: "Unknown"
        torch_cpu_capability: "AVX512"
        packages:
          accelerate: "1.13.0"
          keras: "3.15.1"
          lightning: "2.6.6"
          lightning-utilities: "0.15.3"
          numpy: "2.4.6"
          pillow: "12.3.0"
          pytorch-lightning: "2.6.6"
          scikit-learn: "1.9.1"
          scipy: "1.17.1"
          tokenizers: "0.23.1"
          torch: "2.13.0"
          torchdata: "0.11.0"
          torchmetrics: "1.9.0"
          torchvision: "0.28.0"
          transformers: "5.17.0"
        libraries:
          libc10.so: "1534240 bytes"
          libgomp.so.1: "1473824 bytes"
          libm.so.6: "d6e6f9e3af1243eed9bf5efd366dd015a9f22c13"
          libmkl_core.so.3: "77116168 bytes"
          libmkl_def.so.3: "45782408 bytes"
          libmkl_gnu_thread.so.3: "30029216 bytes"
          libmkl_intel_lp64.so.3: "20318736 bytes"
          libmkl_vml_def.so.3: "9444960 bytes"
          libsleef.so.3: "2581232 bytes"
          libtorch.so: "14816 bytes"
          libtorch_cpu.so: "343730624 bytes"
          libtorch_global_deps.so: "14984 bytes"
          libtorch_python.so: "31077136 bytes"
      settings:
        cuda.cudnn_sdp_enabled: "True"
        cuda.flash_sdp_enabled: "True"
        cuda.matmul.allow_bf16_reduced_precision_reduction: "True"
        cuda.matmul.allow_fp16_accumulation: "False"
        cuda.matmul.allow_fp16_reduced_precision_reduction: "True"
        cuda.matmul.allow_tf32: "False"
        cuda.matmul.fp32_precision: "none"
        cuda.mem_efficient_sdp_enabled: "True"
        cudnn.allow_tf32: "True"
        cudnn.benchmark: "False"
        cudnn.conv.fp32_precision: "tf32"
        cudnn.deterministic: "True"
        cudnn.enabled: "True"
        cudnn.rnn.fp32_precision: "tf32"
        default_dtype: "torch.float32"
        deterministic_algorithms: "True"
        deterministic_algorithms.warn_only: "False"
        float32_matmul_precision: "highest"
        hash_seed: "0"
        mkldnn.deterministic: "False"
        mkldnn.enabled: "True"
        threads: "2"
      environment:
        CUBLAS_WORKSPACE_CONFIG: ":4096:8"
        PYTHONHASHSEED: "0"
    streams:
      - key: "train.py"
        steps: 6
        marks:
          - {step: 0, digest: "1b3df845133e21a03d887209ab1f23f5", parts: {parameter: "1b3df845"}}
          - {step: 1, loss: "0.217218652", digest: "3d28a57e2e4003588f96078564d97807", parts: {gradient: "ed7e65fb", input: "e8a88cee", learning_rate: "6e25e928", loss: "6aaf3e34", optimizer: "d296a961", parameter: "bb95e1d5"}}
          - {step: 2, loss: "0.0808678567", digest: "36cbbdb62633329c0a8e07ea18fa2fbf", parts: {gradient: "e819d15d", input: "5678d3a3", learning_rate: "578dae21", loss: "5adedb09", optimizer: "196812f7", parameter: "2c647c91"}}
          - {step: 3, loss: "0.018506784", digest: "da961ddcd4628001b77549cad17cbb1f", parts: {gradient: "e04a7927", input: "7ba4d798", learning_rate: "a68f9e87", loss: "8c611932", optimizer: "c2eb0d39", parameter: "88cb082a"}}
          - {step: 4, loss: "0.00603544759", digest: "fffffe39778a53b014aa545f083ad3dd", parts: {gradient: "4eb196ab", input: "b6399434", learning_rate: "db95d80f", loss: "f5c105fa", optimizer: "0c9bb7f4", parameter: "1d223d5b"}}
          - {step: 5, loss: "0.0356804766", digest: "4c84d196557400c97d4db5fbdf9da412", parts: {gradient: "0bb9c6fb", input: "9ede0e85", learning_rate: "54fb47c5", loss: "eaed78b0", optimizer: "cdc7660c", parameter: "943cd592"}}
          - {step: 6, loss: "4.98956724e-05", digest: "cc8d4bac462f99bdd3e54f036b4e5f93", parts: {gradient: "b9c49684", input: "9a451e4c", learning_rate: "139f9662", loss: "36bc6341", optimizer: "5e0b001c", parameter: "d01c9d1a"}}
        end: "239edd7501af218cfeacbd8a1e869382"
    outputs:
      - {name: "last.pt", digest: "076b3bbf3e3c96c831e22a0bce303168"}
    checksum: "2315d875b3da04ca"
