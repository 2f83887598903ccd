#include <cstring>

#include "recorder/abi/errors.h"
#include "recorder/session/session.h"
#include "recorder/twinrun_recorder.h"

using nlohmann::json;

struct twinrun_session : twinrun::session::Session {
  using Session::Session;
};

namespace {

int HandOver(const std::string& text, char** copy) {
  *copy = strdup(text.c_str());
  return *copy == nullptr ? ENOMEM : 0;
}

}  // namespace

int twinrun_session_open(const char* folder, twinrun_session** session) {
  return twinrun::Contained([&] {
    *session = new twinrun_session(folder);
    return 0;
  });
}

void twinrun_session_close(twinrun_session* session) { delete session; }

const char* twinrun_session_config(const twinrun_session* session) {
  return session->config().c_str();
}

int twinrun_session_plan(const twinrun_session* session, const char* path, const char* word,
                         int64_t* value) {
  return twinrun::Contained([&] {
    *value = session->Plan(path, word);
    return 0;
  });
}

uint32_t twinrun_session_seed(const twinrun_session* session) { return session->Seed(); }

int twinrun_session_must_stop(const twinrun_session* session, int64_t steps) {
  return session->MustStop(steps);
}

int twinrun_session_new_path(twinrun_session* session, const char* suffix, char** path) {
  return twinrun::Contained([&] { return HandOver(session->NewPath(suffix), path); });
}

int twinrun_session_send(twinrun_session* session, const char* note) {
  return twinrun::Contained([&] {
    session->Send(json::parse(note));
    return 0;
  });
}

int twinrun_json(const twinrun_field* fields, size_t count, char** text) {
  return twinrun::Contained([&] {
    json whole = json::object();
    for (const twinrun_field* field = fields; field != fields + count; ++field)
      whole[json::json_pointer(field->path)] =
          field->is_text ? json(field->value) : json::parse(field->value);
    return HandOver(twinrun::session::Printed(whole), text);
  });
}
