{
  global: twinrun_*;
  local: *;
};
