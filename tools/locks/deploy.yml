channels:
  - conda-forge
dependencies:
  - _openmp_mutex=4.5=20_gnu
  - docker-compose=5.5.1=hfc2019e_0
  - etcd=3.4.16=ha8f183a_0
  - kubernetes-client=1.34.3=h6950dcc_0
  - kubernetes-node=1.34.3=h6950dcc_0
  - kubernetes-server=1.34.3=h6950dcc_0
  - libgcc=16.2.0=ha9f2e26_7
  - libgomp=16.2.0=he0feb66_7
