#include "pg/client/stream.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

Stream stream_open(Ticket ticket, int patience)
{
    EngineLink *link = engine_connect((Hello){.request = REQUEST_STREAM, .ticket = ticket}, patience);
    /* Taking the pages now turns a lack of memory into an error, where touching them later would raise SIGBUS. */
    int memory = memfd_create("pg_gbm ring", MFD_CLOEXEC);
    void *ring = MAP_FAILED;
    int error = memory < 0 ? errno : EINTR;
    while (error == EINTR)
        error = posix_fallocate(memory, 0, RING_BYTES);
    if (!error && (ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)) == MAP_FAILED)
        error = errno;
    PG_TRY();
    {
        if (error)
            ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
                    errmsg("could not share memory with the pg_gbm engine: %s", strerror(error)));
        link->ring = ring;
        engine_send(link, MESSAGE_RING, NULL, 0, memory);
    }
    PG_FINALLY();
    {
        close(memory);
    }
    PG_END_TRY();
    return (Stream){.link = link};
}

void *stream_block(const Stream *stream)
{
    return (char *)stream->link->ring + stream->sent % RING_BLOCKS * BLOCK_BYTES;
}

void stream_send_block(Stream *stream, size_t size)
{
    uint64 number = size;
    engine_send(stream->link, MESSAGE_BLOCK, &number, sizeof number, -1);
    stream->sent++;
}

const void *stream_await_block(Stream *stream)
{
    ByteBuffer done = engine_receive(stream->link, MESSAGE_BLOCK_DONE);
    buffer_release(&done);
    return (char *)stream->link->ring + stream->answered++ % RING_BLOCKS * BLOCK_BYTES;
}

void stream_end(Stream *stream)
{
    engine_send(stream->link, MESSAGE_END, NULL, 0, -1);
    engine_receive(stream->link, MESSAGE_ENDED);
    engine_close(stream->link);
}
