// An early return, then three rare calls with a pointer live across them.
struct job { long id; int stale, dirty, traced; long done; };
void refresh(long), flush(long, int), trace(long);
void finish(struct job *j) {
    if (j->id == 0) return;
    if (__builtin_expect(j->stale, 0)) refresh(j->id);
    if (__builtin_expect(j->dirty, 0)) flush(j->id, j->dirty);
    if (__builtin_expect(j->traced, 0)) trace(j->id);
    j->done++;
}
