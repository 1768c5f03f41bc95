// The steps of writing a file and putting it in place. Paths are UTF-8. A failure sets errno.
#pragma once

#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace pteron::os {

int64_t ProcessId();

// These give a descriptor, or -1. The first works only where the system has such files.
int CreateNameless(const std::string& folder);
// Fails with EEXIST if the name is taken.
int CreateNew(const std::string& name, bool is_private);
bool GiveName(int nameless, const std::string& name);
// In the place of a closed standard stream, a file would receive the process's messages.
bool MoveAboveStandardStreams(int& descriptor);

// The number of bytes written, which may be fewer than were given, or -1.
int64_t WriteAt(int descriptor, uint64_t offset, Bytes bytes);

// Where the system allows it, these start the disk's work on a range, and wait for that work and
// drop the range from the cache.
void StartWriteBack(int descriptor, uint64_t offset, uint64_t size);
bool Evict(int descriptor, uint64_t offset, uint64_t size);

bool Sync(int descriptor);
// Of the names in it.
void SyncFolder(const std::string& folder);
// Of all the files on its file system, in one call.
bool CanSyncAround(const std::string& folder);
bool SyncAround(const std::string& folder);

bool Link(const std::string& existing, const std::string& name);
// Replaces whatever has the new name, even if it is mapped.
bool Rename(const std::string& from, const std::string& to);
void Remove(const std::string& file);

}  // namespace pteron::os
